fuseplan 1
input x: f32[1, 3, 8, 8]
weight w: f32[4, 3, 3, 3]
weight b: f32[4, 1, 1]
c = conv(x, w)
s = add(b, c)
y = relu(s)
output y

fuseplan 1
input x: f32[1, 3, 8, 8]
weight w: f32[4, 3, 3, 3]
input skip: f32[1, 4, 6, 6]
weight b: f32[4]
c = conv(x, w, b)
a = leaky_relu(c, alpha=0.1)
y = add(skip, a)
output y

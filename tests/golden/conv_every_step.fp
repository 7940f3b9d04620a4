fuseplan 1
input x: f32[1, 3, 8, 8]
weight w: f32[4, 3, 3, 3]
input skip: f32[1, 4, 8, 8]
weight b: f32[4, 1, 1]
weight scale: f32[4]
weight shift: f32[4]
weight mean: f32[4]
weight variance: f32[4]
p = pad(x, [0, 0, 1, 1, 0, 0, 1, 1])
c = conv(p, w)
s = add(c, b)
n = batch_norm(s, scale, shift, mean, variance)
r = sum(skip, n)
y = relu(r)
output y

fuseplan 1
input x: f32[1, 3, 4, 4]
weight w: f32[3, 4, 3, 3]
weight b: f32[4]
weight scale: f32[4]
weight shift: f32[4]
weight mean: f32[4]
weight variance: f32[4]
c = conv_transpose(x, w, b, strides=[2, 2])
n = batch_norm(c, scale, shift, mean, variance)
y = relu(n)
output y

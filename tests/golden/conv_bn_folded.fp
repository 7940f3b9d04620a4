# Folded into the weights, a batch norm costs what a bias does.
fuseplan 1
input x: f32[1, 3, 8, 8]
weight w: f32[4, 3, 3, 3]
weight scale: f32[4]
weight shift: f32[4]
weight mean: f32[4]
weight variance: f32[4]
c = conv(x, w)
y = batch_norm(c, scale, shift, mean, variance)
output y

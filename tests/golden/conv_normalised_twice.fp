# A convolution that has statistics of its own has no room for a second batch norm's.
fuseplan 1
input x: f32[1, 3, 8, 8]
weight w: f32[4, 3, 3, 3]
weight own_mean: f32[4]
weight scale: f32[4]
weight shift: f32[4]
weight mean: f32[4]
weight variance: f32[4]
c = conv(x, w, _, _, _, _, own_mean, variance)
y = batch_norm(c, scale, shift, mean, variance)
output y

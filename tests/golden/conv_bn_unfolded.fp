# The weights change from run to run, so the batch norm keeps its 2 FLOPs an element.
fuseplan 1
input x: f32[1, 3, 8, 8]
input w: f32[4, 3, 3, 3]
weight scale: f32[4]
weight shift: f32[4]
weight mean: f32[4]
weight variance: f32[4]
c = conv(x, w)
y = batch_norm(c, scale, shift, mean, variance)
output y

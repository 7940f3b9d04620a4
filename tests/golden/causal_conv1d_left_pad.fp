fuseplan 1
input x: f32[1, 4, 8]
weight w: f32[4, 1, 4]
weight b: f32[4]
p = pad(x, [0, 0, 3, 0, 0, 0])
c = conv(p, w, b, group=4)
y = silu(c)
output y

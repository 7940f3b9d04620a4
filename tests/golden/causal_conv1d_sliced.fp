# As Mamba is exported.
fuseplan 1
input x: f32[1, 4, length]
weight w: f32[4, 1, 4]
weight b: f32[4]
c = conv(x, w, b, group=4, pads=[3, 3])
end = shape(x, start=2)
s = slice(c, [0], end, [2], [1])
y = silu(s)
output y

fuseplan 1
input x: f32[1, 3, 8, 8]
weight w: f32[4, 3, 3, 3]
weight scale: f32[1, 4, 1, 1]
weight shift: f32[1, 4, 1, 1]
c = conv(x, w)
m = mul(c, scale)
s = add(m, shift)
y = clamp(s, f32(0.0), f32(6.0))
output y

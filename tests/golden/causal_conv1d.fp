# The input already holds the three earlier positions.
fuseplan 1
input x: f32[1, 4, 11]
weight w: f32[4, 1, 4]
weight b: f32[4, 1]
c = conv(x, w, group=4)
s = add(c, b)
y = silu(s)
output y

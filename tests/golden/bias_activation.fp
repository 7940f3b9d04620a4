fuseplan 1
input x: f32[4, 8]
weight b: f32[8]
a = add(x, b)
y = gelu(a)
output y

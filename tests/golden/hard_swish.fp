fuseplan 1
input x: f32[4, 8]
a = add(x, f32(3.0))
c = clamp(a, f32(0.0), f32(6.0))
m = mul(x, c)
y = div(m, f32(6.0))
output y

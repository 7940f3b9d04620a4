fuseplan 1
input x: f32[4, 8]
d = div(x, f32(1.4142135))
e = erf(d)
a = add(e, f32(1.0))
m = mul(x, a)
y = mul(m, f32(0.5))
output y

fuseplan 1
input x: f32[4, 8]
input g: f32[4, 8]
p = powi(x, exp=3)
m = mul(p, f32(4.0))
y = mul(g, m)
output y

fuseplan 1
input x: f32[4, 8]
m = mul(x, f32(3.0))
y = add(m, f32(-1.0))
output y

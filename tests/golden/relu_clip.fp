fuseplan 1
input x: f32[4, 8]
r = relu(x)
y = clamp(r, f32(-1.0), f32(6.0))
output y

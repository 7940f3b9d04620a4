fuseplan 1
input x: f32[64, 128]
weight w: f32[128, 256]
p = matmul(x, w)
y = clamp(p, 0.0, 6.0)
output y

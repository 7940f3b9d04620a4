fuseplan 1
input x: f32[64, 128]
weight w: f32[128, 256]
weight b: f32[256]
p = matmul(x, w)
y = add(b, p)
output y

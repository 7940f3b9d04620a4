fuseplan 1
input x: f32[64, 128]
input k: f32[256, 128]
weight b: f32[256]
t = transpose(k)
p = matmul(x, t)
y = add(p, b)
output y

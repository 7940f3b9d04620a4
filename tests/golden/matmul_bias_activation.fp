fuseplan 1
input x: f32[64, 128]
weight w: f32[128, 256]
weight b: f32[256]
p = fused_linear(x, w, b)
v = reshape(p, [4, 16, 256])
y = gelu(v)
output y

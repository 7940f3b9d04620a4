fuseplan 1
input x: f32[64, 128]
weight w: f32[128, 256]
weight b: f32[256]
input r: f32[64, 256]
p = matmul(x, w)
q = add(p, b)
e = exp(r)
m = mul(q, e)
y = abs(m)
output y

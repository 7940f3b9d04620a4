fuseplan 1
input q: f32[1, 4, 8, 16]
input k: f32[1, 4, 8, 16]
input v: f32[1, 4, 8, 16]
input g: f32[1, 4, 8, 16]
s = matmul(q, k, trans_b=true, alpha=0.25)
p = softmax(s)
dp = matmul(g, v, trans_b=true)
ds = softmax_backward(p, dp)
d = mul(ds, f32(0.25))
dv = matmul(p, g, trans_a=true)
dq = matmul(d, k)
dk = matmul(d, q, trans_a=true)
output dv
output dq
output dk

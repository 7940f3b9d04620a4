fuseplan 1
input q: f32[1, 4, 8, 16]
input k: f32[1, 4, 8, 16]
input v: f32[1, 4, 8, 16]
input g: f32[1, 4, 8, 16]
s = matmul(q, k, trans_b=true, alpha=0.25)
p = softmax(s)
dp = matmul(g, v, trans_b=true)
ds = softmax_backward(p, dp)
dk = matmul(q, ds, trans_a=true, alpha=0.25)
output dk

fuseplan 1
input q: f32[1, 4, 8, 16]
input k: f32[1, 4, 8, 16]
input g: f32[1, 4, 8, 16]
s = matmul(q, k, trans_b=true, alpha=0.25)
p = softmax(s)
dv = matmul(p, g, trans_a=true)
output dv

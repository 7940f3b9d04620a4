fuseplan 1
input q: f32[1, 4, 1, 16]
input new_k: f32[1, 4, 1, 16]
input new_v: f32[1, 4, 1, 16]
input past_k: f32[1, 4, 31, 16]
input past_v: f32[1, 4, 31, 16]
k = concat(past_k, new_k, axis=2)
v = concat(past_v, new_v, axis=2)
s = matmul(q, k, trans_b=true)
p = softmax(s)
y = matmul(p, v)
output y
output k
output v

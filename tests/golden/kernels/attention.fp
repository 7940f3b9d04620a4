fuseplan 1
input q: f32[batch, 4, sequence, 64]
input k: f32[batch, 4, sequence, 64]
input v: f32[batch, 4, sequence, 64]
t = transpose(k, perm=[0, 1, 3, 2])
s = matmul(q, t)
c = div(s, f32(8.0))
p = softmax(c)
y = matmul(p, v)
output y

fuseplan 1
input q: f32[1, 4, 8, 16]
input k: f32[1, 4, 8, 16]
input v: f32[1, 4, 8, 16]
t = transpose(k, perm=[0, 1, 3, 2])
s = matmul(q, t)
c = div(s, f32(4.0))
p = softmax(c)
y = matmul(p, v)
output y

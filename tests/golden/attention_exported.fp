fuseplan 1
input q: f32[1, 8, 64]
input k: f32[1, 2, 8, 16]
input v: f32[1, 2, 8, 16]
input mask: f32[1, 1, 8, 8]
q1 = reshape(q, [1, 8, 4, 16])
q2 = transpose(q1, perm=[0, 2, 1, 3])
q3 = mul(q2, f32(0.5))
k1 = unsqueeze(k, [2])
k2 = expand(k1, [1, 2, 2, 8, 16])
k3 = reshape(k2, [1, 4, 8, 16])
k4 = transpose(k3, perm=[0, 1, 3, 2])
k5 = mul(k4, f32(0.5))
v1 = unsqueeze(v, [2])
v2 = expand(v1, [1, 2, 2, 8, 16])
v3 = reshape(v2, [1, 4, 8, 16])
s = matmul(q3, k5)
m = add(s, mask)
p = softmax(m)
n = is_nan(p)
w = where(n, f32(0.0), p)
o = matmul(w, v3)
u = transpose(o, perm=[0, 2, 1, 3])
y = reshape(u, [1, 8, 64])
output y

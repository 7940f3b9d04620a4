fuseplan 1
input q: f32[1, 4, 1, 16]
input keys: f32[4, 8, 2, 16]
input values: f32[4, 8, 2, 16]
input table: i32[1, 4]
k1 = index_select(keys, table)
k2 = reshape(k1, [1, 32, 2, 1, 16])
k3 = expand(k2, [1, 32, 2, 2, 16])
k4 = reshape(k3, [1, 32, 4, 16])
k = transpose(k4, perm=[0, 2, 3, 1])
v1 = index_select(values, table)
v2 = reshape(v1, [1, 32, 2, 1, 16])
v3 = expand(v2, [1, 32, 2, 2, 16])
v4 = reshape(v3, [1, 32, 4, 16])
v = transpose(v4, perm=[0, 2, 1, 3])
s = matmul(q, k)
c = mul(s, f32(0.25))
p = softmax(c)
y = matmul(p, v)
output y

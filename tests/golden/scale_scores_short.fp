# kernels: "scale_scores": {}
fuseplan 1
input q: f32[2, 64, 64]
input k: f32[2, 64, 64]
input v: f32[2, 64, 64]
t = transpose(k, perm=[0, 2, 1])
a = mul(q, f32(0.5))
b = mul(t, f32(0.25))
s = matmul(a, b)
p = softmax(s)
y = matmul(p, v)
output y

fuseplan 1
input x: f32[4, 8]
weight w: f32[8]
weight b: f32[8]
n = layer_norm(x)
k = mul(w, n)
y = add(b, k)
output y

fuseplan 1
input x: f32[1, 2, 64]
weight q: u8[16, 64]
weight scales: f32[16]
weight zeros: u8[16]
weight b: f32[16]
w = dequantize(q, scales, zeros, axis=0)
t = transpose(w)
p = matmul(x, t)
y = add(p, b)
output y

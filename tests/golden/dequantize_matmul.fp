fuseplan 1
input x: f32[2, 64]
weight q: i4[64, 16]
weight scales: f32[2, 16]
w = dequantize(q, scales, axis=0, block_size=32)
y = matmul(x, w)
output y

# kernels: "nf4_matmul": {}
fuseplan 1
input x: f32[2, 32]
input packed: u8[512, 1]
input absmax: f32[16, 1]
weight codes: f32[16] = [-1.0, -0.6961928, -0.52507305, -0.39491749, -0.28444138, -0.18477343, -0.09105004, 0.0, 0.0795803, 0.1609302, 0.2461123, 0.33791524, 0.44070983, 0.562617, 0.72295684, 1.0]
high = bit_shift(packed, u8(4), direction=right)
low = bitwise_and(packed, u8(15))
pairs = concat(high, low, axis=1)
indices = cast(pairs, to=i64)
levels = index_select(codes, indices)
blocks = reshape(levels, [16, 64])
scaled = mul(absmax, blocks)
w = reshape(scaled, [-1, 32])
t = transpose(w)
y = matmul(x, t)
output y

fuseplan 1
input x: f32[32, 64]
input z: f32[64]
a = exp(x)
b = mul(a, z)
c = transpose(b)
d = neg(c)
y = reduce_sum(d, [-1])
output y

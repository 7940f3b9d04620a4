fuseplan 1
input x: f32[4, 8]
m = reduce_max(x, [0])
d = sub(x, m)
e = exp(d)
s = reduce_sum(e, [0], keepdims=false)
k = unsqueeze(s, [0])
i = recip(k)
y = mul(i, e)
output y

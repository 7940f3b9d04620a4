fuseplan 1
input x: f32[8, 1000]
input t: i64[8]
s = softmax(x)
l = log(s)
i = unsqueeze(t, [1])
g = gather(l, i, axis=1)
v = squeeze(g, [1])
m = reduce_sum(v, keepdims=false)
y = neg(m)
output y

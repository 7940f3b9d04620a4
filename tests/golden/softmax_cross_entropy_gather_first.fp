fuseplan 1
input x: f32[8, 1000]
input t: i64[8, 1]
s = softmax(x)
g = gather(s, t, axis=-1)
l = log(g)
y = neg(l)
output y

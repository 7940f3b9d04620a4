fuseplan 1
input q: f32[4, 8, 16]
input k: f32[4, 8, 16]
input v: f32[4, 8, 16]
input bias: f32[4, 8, 8]
input hidden: bool[8, 8]
s = matmul(q, k, trans_b=true)
d = div(s, f32(50.0))
h = tanh(d)
c = mul(h, f32(50.0))
b = add(c, bias)
m = masked_fill(b, hidden, value=-10000)
p = softmax(m)
y = matmul(p, v)
output y

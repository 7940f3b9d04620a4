fuseplan 1
input x: f32[4, 8]
input r: f32[4, 8]
s = sigmoid(x)
a = mul(x, s)
y = mul(a, r)
output y

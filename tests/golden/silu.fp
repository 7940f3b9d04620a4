fuseplan 1
input x: f32[4, 8]
s = sigmoid(x)
y = mul(x, s)
output y

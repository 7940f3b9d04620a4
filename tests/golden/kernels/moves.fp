fuseplan 1
input x: f32[batch, 64, 128]
input y: f32[batch, 32, 64]
t = transpose(x, perm=[0, 2, 1])
s = slice(t, [1], [128], [1], [4])
j = concat(s, y, axis=1)
z = relu(j)
output z

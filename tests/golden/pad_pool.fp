fuseplan 1
input x: f32[1, 3, 8, 8]
p = pad(x, [1, 1, 1, 1], f32(-inf), [-2, -1])
y = max_pool(p, kernel_shape=[3, 3], strides=[2, 2])
output y

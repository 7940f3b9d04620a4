fuseplan 1
weight table: f32[1000, 64]
input ids: i64[4]
e = index_select(table, ids)
y = abs(e)
output y

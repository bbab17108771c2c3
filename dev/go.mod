module github.com/weir-data/weir/dev

go 1.26.0

require github.com/weir-data/weir v0.0.0

replace github.com/weir-data/weir => ../

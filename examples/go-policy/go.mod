module example.com/go-policy

go 1.26.0

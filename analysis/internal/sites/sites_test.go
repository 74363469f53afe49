package sites

import (
	"testing"

	"github.com/allocsim/allocsim/trace"
)

func TestSiteIsTheUsersLine(t *testing.T) {
	const linear = "/env/lib/python3.12/site-packages/torch/nn/modules/linear.py\t125\tforward\n"
	for name, c := range map[string]struct{ stack, want string }{
		"framework":     {linear + "train.py\t12\tstep\ntrain.py\t40\t<module>", "train.py:12 (step)"},
		"library":       {linear + "site-packages/timm/vit.py\t7\tforward\n/home/a/job/train.py\t3\tmain", "job/train.py:3 (main)"},
		"only library":  {linear + "site-packages/timm/vit.py\t7\tforward\nlib/python3.12/runpy.py\t86\t_run_code", "timm/vit.py:7 (forward)"},
		"compiled":      {"??\t0\tc10::alloc()\n/src/Python/ceval.c\t9\teval\n/tmp/torchinductor_a/x/y.py\t5\tcall\nrun.py\t2\tf", "run.py:2 (f)"},
		"windows":       {`C:\v\lib\site-packages\torch\_tensor.py` + "\t1\tf\n" + `C:\Python310\Lib\copy.py` + "\t2\tcopy\n" + `C:\job\a.py` + "\t3\tg", "job/a.py:3 (g)"},
		"notebook":      {linear + "/tmp/ipykernel_1/31.py\t4\t<module>\nsite-packages/IPython/shell.py\t1\trun", "ipykernel_1/31.py:4 (<module>)"},
		"folder's name": {linear + "/home/a/torch/train.py\t5\tf", "torch/train.py:5 (f)"},
		"source tree":   {"/src/pytorch/torch/nn/functional.py\t1\trelu\nm.py\t5\tf", "m.py:5 (f)"},
		"native":        {"libcudart.so.13\t0\tcudaMalloc\nsim.cu\t31\tgrow\nlibc.so.6\t0\t__libc_start_main", "sim.cu:31 (grow)"},
		"all framework": {"??\t0\tc10::alloc()\n" + linear, "torch/nn/modules/linear.py:125 (forward)"},
		"none":          {"", "(no stack)"},
	} {
		if got := Of(trace.ParseStack(c.stack)).String(); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestStacksOfOneLineShareAnID(t *testing.T) {
	b := trace.NewBuilder()
	defer b.Discard()
	stack := func(text string) trace.StackID { return b.Stack(trace.ParseStack(text)) }
	first, second := stack("site-packages/torch/a.py\t1\tf\nm.py\t5\tg"), stack("site-packages/torch/b.py\t2\tf\nm.py\t5\tg")
	other := stack("m.py\t6\tg")
	built, err := b.Finish()
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = built.Close() }()
	table := NewTable(built.Symbols)
	if table.ID(first) != table.ID(second) || table.ID(first) == table.ID(other) || table.ID(0) != 0 || table.Of(other).Line != 6 {
		t.Errorf("ids %d, %d, %d and %d", table.ID(first), table.ID(second), table.ID(other), table.ID(0))
	}
}

package trace

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
)

// Open reads a file of the given size that [Write] made, after verifying all its
// checksums. The name is for messages. If file is an [io.Closer], closing the
// trace closes it. For an Arrow file from elsewhere the error wraps [ErrUnsealed].
func Open(name string, file io.ReaderAt, size int64) (*Trace, error) {
	t, err := open(name, file, size)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return t, nil
}

func open(name string, file io.ReaderAt, size int64) (*Trace, error) {
	sealed, err := checkSeal(file, size)
	if err != nil {
		return nil, err
	}
	footer, err := parseFooter(sealed.footer, sealed.dataSize)
	if err != nil {
		return nil, err
	}
	t := &Trace{Name: name, Hash: sealed.hash, summary: sealed.summary}
	if err := json.Unmarshal([]byte(footer.metadata[metaKey]), &t.Meta); err != nil {
		return nil, fmt.Errorf("the metadata under %s: %w", metaKey, err)
	}
	if t.Symbols, err = readSymbols(file, footer.dictionaries); err != nil {
		return nil, err
	}
	t.rows = &fileRows{name: name, file: file, batches: footer.batches}
	return t, nil
}

// readSymbols reads the dictionaries, which are stored in the order of their columns.
func readSymbols(file io.ReaderAt, blocks []ipcBlock) (*Symbols, error) {
	symbols := &Symbols{}
	var batch ipcBatch
	for _, c := range columns {
		if c.dictionary == nil {
			continue
		}
		if len(blocks) == 0 {
			return nil, errLayout
		}
		if err := batch.read(file, blocks[0], true, 1, 3); err != nil {
			return nil, err
		}
		blocks = blocks[1:]
		entries, err := batch.strings(1, nil)
		if err != nil {
			return nil, err
		}
		switch c.field {
		case FieldStack:
			symbols.stacks.texts = entries
		case FieldScope:
			symbols.scopes.texts = entries
		case FieldPool:
			symbols.pools.texts = entries[min(1, len(entries)):]
		default:
			// A later release may know more kinds, but only ever appends them.
			if known := c.dictionary(nil); len(entries) > len(known) || !slices.Equal(entries, known[:len(entries)]) {
				return nil, fmt.Errorf("column %s has values that this allocsim does not know: install a newer one", c.name)
			}
		}
	}
	return symbols, nil
}

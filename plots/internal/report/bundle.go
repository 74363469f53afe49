package report

import (
	"embed"
	"fmt"
	"regexp"
	"strings"
)

//go:embed script/*.js
var modules embed.FS

var (
	// A pattern that starts with plain text, and not with ^, is searched for much faster.
	importLine = regexp.MustCompile(`\nimport (\{[^}]*\}) from "\./(\w+)\.js";`)
	exportLine = regexp.MustCompile(`\nexport ((?:async )?function|const) (\w+)`)
	docComment = regexp.MustCompile(`(?s)/\*\*.*?\*/ ?`)
)

// bundler joins the script's modules into one script, since a page in one file cannot import
// others. Each module becomes a function's body. It knows only the forms of import and export
// that the patterns above match: named imports, and one name for each export.
type bundler struct {
	script strings.Builder
	added  map[string]bool
}

func bundle() (string, error) {
	b := &bundler{added: map[string]bool{}}
	b.script.WriteString("\"use strict\";\nconst modules = {};\n")
	err := b.add("main")
	return b.script.String(), err
}

// add writes a module after those that it imports.
func (b *bundler) add(name string) error {
	if b.added[name] {
		return nil
	}
	b.added[name] = true
	file, err := modules.ReadFile("script/" + name + ".js")
	if err != nil {
		return err
	}
	source := docComment.ReplaceAllString("\n"+string(file), "")
	for _, imported := range importLine.FindAllStringSubmatch(source, -1) {
		if err := b.add(imported[2]); err != nil {
			return err
		}
	}
	var exports []string
	for _, exported := range exportLine.FindAllStringSubmatch(source, -1) {
		exports = append(exports, exported[2])
	}
	source = exportLine.ReplaceAllString(importLine.ReplaceAllString(source, "\nconst $1 = modules.$2;"), "\n$1 $2")
	fmt.Fprintf(&b.script, "modules.%s = (() => {%sreturn { %s };\n})();\n", name, source, strings.Join(exports, ", "))
	return nil
}

import js from "@eslint/js";

export default [
  js.configs.recommended,
  {
    rules: {
      "no-undef": "off", // tsc checks this, and knows the browser's globals
      eqeqeq: "error",
      "prefer-const": "error",
      "no-var": "error",
      "max-lines": ["error", 200],
      // Names from a trace must stay text.
      "no-restricted-properties": ["error", ...["innerHTML", "outerHTML", "insertAdjacentHTML"].map((property) => ({ property }))],
      // bundle.go joins the modules, and knows only named imports and exported declarations.
      "no-restricted-syntax": [
        "error", "ImportDefaultSpecifier", "ImportNamespaceSpecifier", "ExportDefaultDeclaration", "ExportSpecifier",
        "ExportNamedDeclaration > VariableDeclaration[declarations.length>1]", "ExportNamedDeclaration > VariableDeclaration[kind=let]",
      ],
    },
  },
];

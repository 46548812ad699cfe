package shellrule

import (
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// evaluate records that bash reads a word as arithmetic, where a subscript such as
// a[$(id)] runs a command even if it comes out of a variable.
func (r *reader) evaluate(w *syntax.Word) {
	parts := w.Parts
	if len(parts) == 1 {
		if quoted, ok := parts[0].(*syntax.DblQuoted); ok {
			parts = quoted.Parts
		}
	}
	name := ""
	if len(parts) == 1 {
		switch part := parts[0].(type) {
		case *syntax.ArithmExp:
			return
		case *syntax.SglQuoted:
			r.hiddenCode(part.Value)
		case *syntax.Lit:
			name = part.Value
			if isNumber(name) || strings.IndexAny(name, "0123456789") == 0 &&
				syntax.ValidName("_"+strings.Replace(name, "#", "", 1)) {
				return
			}
		case *syntax.ParamExp:
			if text, _ := r.guess(part); text == someNumber {
				return
			}
			if part.Param != nil && !part.Excl && part.Exp == nil && part.Repl == nil && part.Slice == nil {
				name = part.Param.Value
			}
		}
	}
	// Names in capitals and the proxy variables get their values from bash, the image or the space.
	inherited := len(name) > 1 && name == strings.ToUpper(name) || name == "_" || strings.HasSuffix(name, "_proxy")
	switch {
	case !r.strict || listed("RANDOM SECONDS LINENO", name):
	case inherited || !syntax.ValidName(name):
		r.doubt(doubtArithmetic)
	default:
		r.variable(name).evaluatedAt = r.at
	}
}

const doubtArithmetic = "bash evaluates as arithmetic what may not be a number, and that can run commands"

// arithmetic reads an operand. The walk reaches those of an operator by itself.
func (r *reader) arithmetic(operands ...syntax.ArithmExpr) {
	for _, operand := range operands {
		if w, ok := operand.(*syntax.Word); ok {
			r.evaluate(w)
		}
	}
}

func (r *reader) arithmeticIn(n syntax.Node) {
	switch n := n.(type) {
	case *syntax.ArithmExp:
		r.arithmetic(n.X)
	case *syntax.ArithmCmd:
		r.arithmetic(n.X)
	case *syntax.BinaryArithm:
		r.arithmetic(n.X, n.Y)
	case *syntax.UnaryArithm:
		r.arithmetic(n.X)
	case *syntax.ParenArithm:
		r.arithmetic(n.X)
	case *syntax.CStyleLoop:
		r.arithmetic(n.Init, n.Cond, n.Post)
	case *syntax.ArrayElem:
		r.arithmetic(n.Index)
	case *syntax.LetClause:
		r.arithmetic(n.Exprs...)
		if r.strict && strings.ContainsAny(r.text(n), "*?[") {
			r.doubt(doubtArithmetic) // its words are globs first
		}
	case *syntax.BinaryTest:
		if listed("-eq -ne -lt -le -gt -ge", n.Op.String()) {
			for _, side := range [...]syntax.TestExpr{n.X, n.Y} {
				if w, ok := side.(*syntax.Word); ok {
					r.evaluate(w)
				}
			}
		}
	case *syntax.UnaryTest:
		if w, ok := n.X.(*syntax.Word); ok && n.Op == syntax.TsVarSet && !syntax.ValidName(r.value(w).text) {
			r.doubt(doubtSubscript)
		}
	}
}

const doubtSubscript = "a word may be taken for a variable with a subscript, which bash evaluates"

func (r *reader) parameter(p *syntax.ParamExp) {
	whole := listed("@ *", indexText(p.Index))
	if !whole {
		r.arithmetic(p.Index)
	}
	if p.Slice != nil {
		r.arithmetic(p.Slice.Offset, p.Slice.Length)
	}
	if p.Excl && p.Names == 0 && (!whole || p.Exp != nil || p.Repl != nil || p.Slice != nil) {
		r.doubt(doubtSubscript)
	}
	if p.Exp == nil || p.Param == nil {
		return
	}
	switch p.Exp.Op {
	case syntax.AssignUnset, syntax.AssignUnsetOrNull:
		r.assign(p.Param.Value, r.value(p.Exp.Word))
		if p.Index != nil {
			r.variable(p.Param.Value).array = true
		}
	case syntax.OtherParamOps:
		if r.value(p.Exp.Word).text == "P" {
			r.doubt("@P runs the substitutions in a variable")
		}
	}
	if r.strict && p.Exp.Word != nil {
		for _, part := range p.Exp.Word.Parts {
			lit, ok := part.(*syntax.Lit)
			if ok && (strings.Contains(lit.Value, "<(") || strings.Contains(lit.Value, ">(")) {
				r.doubt(doubtAmbiguous)
			}
		}
	}
}

package lua

import (
	"fmt"
	"slices"

	"github.com/yuin/gopher-lua/ast"
)

const (
	// maxNesting is above Lua's 200, because the tree also nests each "elseif" and each "+" of a sum.
	maxNesting  = 1000
	maxLocals   = 200 // as in Lua
	maxUpvalues = 60  // as in Lua
	// maxVisible bounds the search for a name through nested functions.
	maxVisible = 1000
)

// prototype is a compiled function.
type prototype struct {
	params   []*local
	variadic bool
	slots    int
	captures []capture
	height   int // of its syntax tree
	body     statement
}

type local struct {
	name string
	slot int
	// captured is final only when the whole scope has been compiled, so it is read at run time.
	captured bool
}

// capture says where a new closure finds an upvalue: in its parent's locals, or else its upvalues.
type capture struct {
	local    *local
	inLocals bool
	index    int
}

// compiler compiles one function. It reports errors by panicking with a syntaxError.
type compiler struct {
	parent    *compiler
	proto     *prototype
	locals    []*local // in scope
	inherited int      // the number of locals in scope in enclosing functions
	loops     int
	outer     int // the depth at which the function starts
	depth     int
}

func compile(source []byte) (main *prototype, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%v", cause)
		}
	}()
	chunk, err := parseChunk(source)
	if err != nil {
		return nil, err
	}
	return new(compiler).function(&ast.FunctionExpr{ParList: &ast.ParList{HasVargs: true}, Stmts: chunk}), nil
}

func reject(node ast.PositionHolder, text string) { panic(syntaxError{node.Line(), text}) }

func (c *compiler) enter(node ast.PositionHolder) {
	if c.depth++; c.depth > maxNesting {
		reject(node, "chunk has too many syntax levels")
	}
	c.proto.height = max(c.proto.height, c.depth-c.outer)
}

func (c *compiler) leave() { c.depth-- }

func (c *compiler) function(node *ast.FunctionExpr, implicit ...string) *prototype {
	p := &prototype{variadic: node.ParList.HasVargs}
	inner := &compiler{parent: c, proto: p, inherited: c.inherited + len(c.locals), outer: c.depth, depth: c.depth}
	p.params = inner.declare(node, append(implicit, node.ParList.Names...)...)
	p.body = inner.statements(node.Stmts)
	return p
}

func (c *compiler) closure(node *ast.FunctionExpr, implicit ...string) expression {
	p := c.function(node, implicit...)
	return func(m *machine) value {
		m.charge(functionSize + 8*len(p.captures))
		f := &function{proto: p, upvalues: make([]*cell, len(p.captures))}
		for i, from := range p.captures {
			if from.inLocals {
				f.upvalues[i] = m.stack[m.base+from.index].(*cell)
			} else {
				f.upvalues[i] = m.running.upvalues[from.index]
			}
		}
		return f
	}
}

func (c *compiler) declare(node ast.PositionHolder, names ...string) []*local {
	first := len(c.locals)
	if first+len(names) > maxLocals {
		reject(node, fmt.Sprintf("function has more than %d local variables", maxLocals))
	}
	if c.inherited+first+len(names) > maxVisible {
		reject(node, fmt.Sprintf("more than %d local variables are in scope", maxVisible))
	}
	for _, name := range names {
		c.locals = append(c.locals, &local{name: name, slot: len(c.locals)})
	}
	c.proto.slots = max(c.proto.slots, len(c.locals))
	return slices.Clone(c.locals[first:])
}

// resolve finds a variable among the function's locals or upvalues. For a global, local is nil.
func (c *compiler) resolve(node *ast.IdentExpr) capture {
	for _, l := range slices.Backward(c.locals) {
		if l.name == node.Value {
			return capture{l, true, l.slot}
		}
	}
	if c.parent == nil {
		return capture{}
	}
	outer := c.parent.resolve(node)
	if outer.local == nil {
		return outer
	}
	outer.local.captured = true
	i := slices.Index(c.proto.captures, outer)
	if i < 0 {
		if i = len(c.proto.captures); i == maxUpvalues {
			reject(node, fmt.Sprintf("function has more than %d upvalues", maxUpvalues))
		}
		c.proto.captures = append(c.proto.captures, outer)
	}
	return capture{outer.local, false, i}
}

// variable returns where a local or an upvalue is kept. The address is good until the stack grows.
func (m *machine) variable(v capture) *value {
	switch {
	case !v.inLocals:
		return &m.running.upvalues[v.index].value
	case v.local.captured:
		return &m.stack[m.base+v.index].(*cell).value
	}
	return &m.stack[m.base+v.index]
}

func (c *compiler) origin(node ast.Expr) origin {
	switch node := node.(type) {
	case *ast.IdentExpr:
		switch v := c.resolve(node); {
		case v.local == nil:
			return origin("global '" + node.Value + "'")
		case v.inLocals:
			return origin("local '" + node.Value + "'")
		}
		return origin("upvalue '" + node.Value + "'")
	case *ast.AttrGetExpr:
		if key, ok := node.Key.(*ast.StringExpr); ok {
			return origin("field '" + key.Value + "'")
		}
		return "field '?'"
	}
	return ""
}

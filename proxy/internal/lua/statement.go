package lua

import (
	"slices"

	"github.com/yuin/gopher-lua/ast"
)

// flow says how a statement ended.
type flow int

const (
	proceed flow = iota
	broke
	returned // with its values from frame.results up
	tailCall // with a Lua function and its arguments from frame.results up
)

type statement func(m *machine) flow

// statements leaves the locals that it declares in scope.
func (c *compiler) statements(nodes []ast.Stmt) statement {
	list := make([]statement, len(nodes))
	for i, node := range nodes {
		list[i] = c.statement(node)
	}
	return func(m *machine) flow {
		m.poll()
		for _, s := range list {
			if f := s(m); f != proceed {
				return f
			}
		}
		return proceed
	}
}

func (c *compiler) endScope(locals int) { c.locals = c.locals[:locals] }

func (c *compiler) block(nodes []ast.Stmt) statement {
	defer c.endScope(len(c.locals))
	return c.statements(nodes)
}

func (c *compiler) statement(node ast.Stmt) statement {
	c.enter(node)
	defer c.leave()
	switch node := node.(type) {
	case *ast.LocalAssignStmt:
		return c.localAssignment(node)
	case *ast.AssignStmt:
		return c.assignment(node.Lhs, c.list(node.Rhs))
	case *ast.FuncDefStmt:
		return c.definition(node)
	case *ast.FuncCallStmt:
		call := c.expression(node.Expr)
		return func(m *machine) flow {
			call(m)
			return proceed
		}
	case *ast.DoBlockStmt:
		return c.block(node.Stmts)
	case *ast.IfStmt:
		condition, then, otherwise := c.expression(node.Condition), c.block(node.Then), c.block(node.Else)
		return func(m *machine) flow {
			if truthy(condition(m)) {
				return then(m)
			}
			return otherwise(m)
		}
	case *ast.WhileStmt:
		return c.while(node)
	case *ast.RepeatStmt:
		return c.repeat(node)
	case *ast.NumberForStmt:
		return c.numericFor(node)
	case *ast.GenericForStmt:
		return c.genericFor(node)
	case *ast.BreakStmt:
		if c.loops == 0 {
			reject(node, "no loop to break")
		}
		return func(*machine) flow { return broke }
	case *ast.ReturnStmt:
		return c.returning(node)
	}
	reject(node, "goto and labels are not part of Lua 5.1")
	return nil
}

func (c *compiler) localAssignment(node *ast.LocalAssignStmt) statement {
	// Only "local function f" can call itself. Its last line is all that tells it from "local f = function".
	if node.LastLine() != 0 {
		l := c.declare(node, node.Names...)[0]
		f := c.expression(node.Exprs[0])
		return func(m *machine) flow {
			m.declare(l, nil)
			v := f(m)
			*m.variable(capture{l, true, l.slot}) = v
			return proceed
		}
	}
	values := c.list(node.Exprs)
	locals := c.declare(node, node.Names...)
	return func(m *machine) flow {
		at := len(m.stack)
		values(m)
		m.declareAll(locals, at)
		return proceed
	}
}

// declareAll moves the values from a position up into locals.
func (m *machine) declareAll(locals []*local, at int) {
	m.setTop(at + len(locals))
	for i, l := range locals {
		m.declare(l, m.stack[at+i])
	}
	m.setTop(at)
}

// target is the left side of an assignment: a variable, or else a table and a key.
type target struct {
	variable    capture
	object, key expression
	name        origin
	line        int
}

func (c *compiler) target(node ast.Expr) target {
	t := target{object: constant(nil), key: constant(nil), line: node.Line()}
	switch node := node.(type) {
	case *ast.AttrGetExpr:
		t.object, t.key, t.name = c.expression(node.Object), c.expression(node.Key), c.origin(node.Object)
	case *ast.IdentExpr:
		if t.variable = c.resolve(node); t.variable.local == nil {
			t.object, t.key = constant(globals), constant(str(node.Value))
		}
	}
	return t
}

// assignment evaluates both sides in full before it stores anything.
func (c *compiler) assignment(nodes []ast.Expr, values pusher) statement {
	targets := make([]target, len(nodes))
	for i, node := range nodes {
		targets[i] = c.target(node)
	}
	return func(m *machine) flow {
		at := len(m.stack)
		for _, t := range targets {
			m.push(t.object(m))
			m.push(t.key(m))
		}
		values(m)
		m.setTop(at + 3*len(targets))
		for i, t := range slices.Backward(targets) {
			if v := m.stack[at+2*len(targets)+i]; t.variable.local != nil {
				*m.variable(t.variable) = v
			} else {
				m.line = t.line
				m.setIndex(m.stack[at+2*i], m.stack[at+2*i+1], v, t.name)
			}
		}
		m.setTop(at)
		return proceed
	}
}

func (c *compiler) definition(node *ast.FuncDefStmt) statement {
	name := node.Name.Func
	var implicit []string
	if name == nil {
		name = &ast.AttrGetExpr{Object: node.Name.Receiver, Key: &ast.StringExpr{Value: node.Name.Method}}
		name.SetLine(node.Line())
		implicit = []string{"self"}
	}
	f := c.closure(node.Func, implicit...)
	return c.assignment([]ast.Expr{name}, func(m *machine) { m.push(f(m)) })
}

func (c *compiler) returning(node *ast.ReturnStmt) statement {
	if len(node.Exprs) == 1 && isMultiple(node.Exprs[0]) {
		if call, ok := node.Exprs[0].(*ast.FuncCallExpr); ok {
			return c.tailCall(call)
		}
	}
	values := c.list(node.Exprs)
	return func(m *machine) flow {
		at := len(m.stack)
		values(m)
		m.results = at
		return returned
	}
}

func (c *compiler) tailCall(node *ast.FuncCallExpr) statement {
	prepare, name := c.callee(node)
	return func(m *machine) flow {
		at := len(m.stack)
		prepare(m)
		m.results = at
		if m.callable(at, name).native == nil {
			return tailCall
		}
		m.call(at, name) // Its errors name this function's line.
		return returned
	}
}

package lua

import "github.com/yuin/gopher-lua/ast"

// loopBody leaves the body's locals in scope. The body polls the clock, even if it is empty.
func (c *compiler) loopBody(nodes []ast.Stmt) statement {
	c.loops++
	defer func() { c.loops-- }()
	return c.statements(nodes)
}

// outOfLoop is how a loop ends when its body has ended with f.
func (f flow) outOfLoop() flow {
	if f == broke {
		return proceed
	}
	return f
}

func (c *compiler) while(node *ast.WhileStmt) statement {
	defer c.endScope(len(c.locals))
	condition, body := c.expression(node.Condition), c.loopBody(node.Stmts)
	return func(m *machine) flow {
		for truthy(condition(m)) {
			if f := body(m); f != proceed {
				return f.outOfLoop()
			}
		}
		return proceed
	}
}

func (c *compiler) repeat(node *ast.RepeatStmt) statement {
	defer c.endScope(len(c.locals))
	body, condition := c.loopBody(node.Stmts), c.expression(node.Condition)
	return func(m *machine) flow {
		for {
			if f := body(m); f != proceed || truthy(condition(m)) {
				return f.outOfLoop()
			}
		}
	}
}

func (c *compiler) loopBound(node ast.Expr, role string) func(*machine) number {
	e, line := c.expression(node), node.Line()
	return func(m *machine) number {
		m.poll()
		n, ok := toNumber(e(m))
		if !ok {
			m.line = line
			m.fault("'for' " + role + " must be a number")
		}
		return n
	}
}

func (c *compiler) numericFor(node *ast.NumberForStmt) statement {
	defer c.endScope(len(c.locals))
	first, last := c.loopBound(node.Init, "initial value"), c.loopBound(node.Limit, "limit")
	stride := func(*machine) number { return 1 }
	if node.Step != nil {
		stride = c.loopBound(node.Step, "step")
	}
	counter, body := c.declare(node, node.Name)[0], c.loopBody(node.Stmts)
	return func(m *machine) flow {
		start, limit, step := first(m), last(m), stride(m)
		// Lua steps back and forth once, which can round.
		for i := start - step + step; step > 0 && i <= limit || step <= 0 && i >= limit; i += step {
			m.declare(counter, i)
			if f := body(m); f != proceed {
				return f.outOfLoop()
			}
		}
		return proceed
	}
}

func (c *compiler) genericFor(node *ast.GenericForStmt) statement {
	defer c.endScope(len(c.locals))
	values, line := c.list(node.Exprs), node.Line()
	locals, body := c.declare(node, node.Names...), c.loopBody(node.Stmts)
	return func(m *machine) flow {
		at := len(m.stack)
		control, top := at+2, at+3
		values(m)
		m.setTop(top)
		for {
			m.pushAll(m.stack[at:top]...)
			m.line = line
			m.call(top, "")
			if len(m.stack) == top || m.stack[top] == nil {
				break
			}
			m.stack[control] = m.stack[top]
			m.declareAll(locals, top)
			if f := body(m); f == broke {
				break
			} else if f != proceed {
				return f
			}
		}
		m.setTop(at)
		return proceed
	}
}

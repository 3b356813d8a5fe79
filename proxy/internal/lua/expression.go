package lua

import "github.com/yuin/gopher-lua/ast"

type (
	// expression computes one value.
	expression func(m *machine) value
	// pusher pushes any number of values.
	pusher func(m *machine)
)

func constant(v value) expression { return func(*machine) value { return v } }

func (c *compiler) expression(node ast.Expr) expression {
	c.enter(node)
	defer c.leave()
	switch node := node.(type) {
	case *ast.NilExpr:
		return constant(nil)
	case *ast.TrueExpr:
		return constant(boolean(true))
	case *ast.FalseExpr:
		return constant(boolean(false))
	case *ast.StringExpr:
		return constant(str(node.Value))
	case *ast.NumberExpr:
		n, ok := parseNumber(node.Value)
		if !ok {
			reject(node, "malformed number")
		}
		return constant(n)
	case *ast.IdentExpr:
		return c.identifier(node)
	case *ast.AttrGetExpr:
		operands, name := c.operands(node, node.Object, node.Key), c.origin(node.Object)
		return func(m *machine) value {
			object, key := operands(m)
			return m.index(object, key, name)
		}
	case *ast.FunctionExpr:
		return c.closure(node)
	case *ast.TableExpr:
		return c.constructor(node)
	case *ast.FuncCallExpr, *ast.Comma3Expr:
		push := c.multiple(node)
		return func(m *machine) value {
			at := len(m.stack)
			push(m)
			return m.take(at)
		}
	case *ast.LogicalOpExpr:
		left, right, decisive := c.expression(node.Lhs), c.expression(node.Rhs), node.Operator == "or"
		return func(m *machine) value {
			if v := left(m); truthy(v) == decisive {
				return v
			}
			return right(m)
		}
	case *ast.RelationalOpExpr:
		return c.comparison(node)
	case *ast.StringConcatOpExpr:
		return c.concatenation(node)
	case *ast.ArithmeticOpExpr:
		operands, op := c.operands(node, node.Lhs, node.Rhs), operators[node.Operator]
		aName, bName := c.origin(node.Lhs), c.origin(node.Rhs)
		return func(m *machine) value {
			a, b := operands(m)
			return m.arithmetic(op, a, b, aName, bName)
		}
	case *ast.UnaryMinusOpExpr:
		return c.unary(node.Expr, func(m *machine, v value, name origin) value {
			return m.arithmetic(negation, v, v, name, name)
		})
	case *ast.UnaryNotOpExpr:
		return c.unary(node.Expr, func(_ *machine, v value, _ origin) value { return boolean(!truthy(v)) })
	case *ast.UnaryLenOpExpr:
		return c.unary(node.Expr, (*machine).length)
	}
	reject(node, "unsupported expression")
	return nil
}

func (c *compiler) identifier(node *ast.IdentExpr) expression {
	if v := c.resolve(node); v.local != nil {
		return func(m *machine) value { return *m.variable(v) }
	}
	name, line := value(str(node.Value)), node.Line()
	if v := globals.get(name); v != nil {
		return constant(v)
	}
	return func(m *machine) value {
		m.line = line
		return m.index(globals, name, "")
	}
}

func (c *compiler) unary(node ast.Expr, apply func(*machine, value, origin) value) expression {
	operand, name, line := c.expression(node), c.origin(node), node.Line()
	return func(m *machine) value {
		v := operand(m)
		m.line = line
		m.poll()
		return apply(m, v, name)
	}
}

func (c *compiler) operands(node, leftNode, rightNode ast.Expr) func(*machine) (a, b value) {
	left, right, line := c.expression(leftNode), c.expression(rightNode), max(node.Line(), rightNode.Line())
	return func(m *machine) (a, b value) {
		m.push(left(m))
		b = right(m)
		m.line = line
		m.poll()
		return m.take(len(m.stack) - 1), b
	}
}

func (c *compiler) comparison(node *ast.RelationalOpExpr) expression {
	operands, op := c.operands(node, node.Lhs, node.Rhs), node.Operator
	return func(m *machine) value {
		a, b := operands(m)
		switch op {
		case "==":
			return boolean(m.equal(a, b))
		case "~=":
			return boolean(!m.equal(a, b))
		case "<", "<=":
			return boolean(m.less(a, b, op == "<="))
		}
		return boolean(m.less(b, a, op == ">="))
	}
}

func (c *compiler) concatenation(node *ast.StringConcatOpExpr) expression {
	var parts []expression
	var names []origin
	var last ast.Expr
	for more := true; more; node, more = last.(*ast.StringConcatOpExpr) {
		parts, names, last = append(parts, c.expression(node.Lhs)), append(names, c.origin(node.Lhs)), node.Rhs
	}
	parts, names = append(parts, c.expression(last)), append(names, c.origin(last))
	line := last.Line()
	return func(m *machine) value {
		for _, part := range parts {
			m.push(part(m))
		}
		m.line = line
		m.poll()
		return m.concat(names)
	}
}

func (c *compiler) constructor(node *ast.TableExpr) expression {
	fields := make([]pusher, len(node.Fields))
	keyed := make([]bool, len(node.Fields))
	for i, f := range node.Fields {
		if keyed[i] = f.Key != nil; keyed[i] {
			key, v := c.expression(f.Key), c.expression(f.Value)
			fields[i] = func(m *machine) {
				m.push(key(m))
				m.push(v(m))
			}
		} else {
			fields[i] = c.element(f.Value, i == len(node.Fields)-1)
		}
	}
	line := node.Line()
	return func(m *machine) value {
		t, at := m.newTable(), len(m.stack)
		m.push(t)
		for i, push := range fields {
			m.poll()
			if push(m); keyed[i] {
				pair := len(m.stack) - 2
				m.line = line
				m.rawSet(t, m.stack[pair], m.stack[pair+1])
				m.setTop(pair)
			}
		}
		m.setList(t, m.stack[at+1:])
		return m.take(at)
	}
}

// isMultiple reports whether node gives all its values when it ends a list.
func isMultiple(node ast.Expr) bool {
	switch node := node.(type) {
	case *ast.FuncCallExpr:
		return !node.AdjustRet
	case *ast.Comma3Expr:
		return !node.AdjustRet
	}
	return false
}

func (c *compiler) element(node ast.Expr, last bool) pusher {
	if last && isMultiple(node) {
		return c.multiple(node)
	}
	e := c.expression(node)
	return func(m *machine) { m.push(e(m)) }
}

func (c *compiler) list(nodes []ast.Expr) pusher {
	elements := make([]pusher, len(nodes))
	for i, node := range nodes {
		elements[i] = c.element(node, i == len(nodes)-1)
	}
	return func(m *machine) {
		for _, push := range elements {
			push(m)
		}
	}
}

// multiple compiles a call or "...".
func (c *compiler) multiple(node ast.Expr) pusher {
	if call, ok := node.(*ast.FuncCallExpr); ok {
		prepare, name := c.callee(call)
		return func(m *machine) {
			at := len(m.stack)
			prepare(m)
			m.call(at, name)
		}
	}
	if !c.proto.variadic {
		reject(node, "cannot use '...' outside a vararg function near '...'")
	}
	return func(m *machine) {
		m.poll()
		m.pushAll(m.stack[m.varargs:m.base]...)
	}
}

// callee compiles the part of a call that pushes the function and its arguments.
func (c *compiler) callee(node *ast.FuncCallExpr) (pusher, origin) {
	c.enter(node)
	defer c.leave()
	line := node.Line()
	if node.Func != nil {
		f, arguments := c.expression(node.Func), c.list(node.Args)
		return func(m *machine) {
			m.push(f(m))
			arguments(m)
			m.line = line
		}, c.origin(node.Func)
	}
	receiver, name, arguments := c.expression(node.Receiver), c.origin(node.Receiver), c.list(node.Args)
	method := value(str(node.Method))
	return func(m *machine) {
		self, at := receiver(m), len(m.stack)
		m.pushAll(nil, self)
		m.line = line
		f := m.index(self, method, name)
		m.stack[at] = f
		arguments(m)
		m.line = line
	}, origin("method '" + node.Method + "'")
}
